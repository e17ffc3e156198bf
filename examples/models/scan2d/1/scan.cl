// Inclusive scans of a row-major matrix. The host defines GROUP, the work-group size.
// In both kernels, neighbouring work-items read neighbouring addresses.

// A work-group takes a row, GROUP elements at a time, and scans each piece in
// log2(GROUP) steps of doubling reach.
kernel void scan_rows(global const float *matrix, ulong rows, ulong columns,
                      global float *scan, global float *sums) {
    local float piece[GROUP];
    const size_t row = get_group_id(0), i = get_local_id(0);
    float total = 0;
    for (ulong start = 0; start < columns; start += GROUP) {
        const bool inside = start + i < columns;
        const ulong at = row * columns + start + i;
        piece[i] = inside ? matrix[at] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (size_t reach = 1; reach < GROUP; reach *= 2) {
            const float before = i >= reach ? piece[i - reach] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            piece[i] += before;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (inside) scan[at] = total + piece[i];
        total += piece[GROUP - 1];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i == 0) sums[row] = total;
}

// A work-item takes a column.
kernel void scan_columns(global const float *matrix, ulong rows, ulong columns,
                         global float *scan, global float *sums) {
    const size_t column = get_global_id(0);
    if (column >= columns) return;
    float total = 0;
    for (ulong at = column; at < rows * columns; at += columns) {
        total += matrix[at];
        scan[at] = total;
    }
    sums[column] = total;
}
