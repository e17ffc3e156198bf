// Package scheduler decides which model lives where, and makes it so.
//
// A warm request takes no lock: see package route. All else is guarded by one
// mutex, and changes in three ways:
//
//   - Run's loop (loop.go) compares each model with what it should be (intent.go, trim.go),
//     asks the pure planner where it should go (plan.go), and books the answer (decide.go).
//   - A goroutine carries out each plan (job.go, load.go, unload.go). It holds the
//     mutex except within await and unlocked, so it reads as plain steps, and no
//     slow server delays another.
//   - Each server has goroutines that keep it running (supervise.go, health.go), and that bring in
//     what it really holds (reconcile.go) and its devices' memory (reading.go).
//
// Unexported methods expect the mutex to be held, unless they take it themselves.
//
// These always hold: a replica with a lease or an open sequence is not unloaded; a
// load starts only into memory that is free and reserved for it; a model's parts
// load before it and leave after it; and every waiter gets a lease or a reason.
package scheduler
