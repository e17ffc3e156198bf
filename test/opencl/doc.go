// Package opencl serves the scan2d example through Berth, on a real OpenCL
// driver, and checks it against NumPy.
package opencl
