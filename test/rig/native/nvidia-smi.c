/* An nvidia-smi for the rig's GPUs. It is run through a link in their folder's
 * bin, and behaves as the word in the file "smi" there says. */
#include <libgen.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "ledger.h"

#define MIB (1LL << 20)
#define IS(text) (strcmp(field, text) == 0)

enum { FOREIGN_PID = 4194305 }; /* holds the "other" memory; above any real process id */

static struct ledger ledger;
static char mode[32];
static int header = 1, units = 1;

static char *memory(char *cell, long long bytes) {
	sprintf(cell, units ? "%lld MiB" : "%lld", bytes > 0 ? bytes / MIB : 0);
	return cell;
}

/* Both return a field's value for a row, or NULL for an unknown field. */
typedef const char *value_fn(const char *field, int row, char *cell);

static const char *gpu_value(const char *field, int row, char *cell) {
	const struct gpu *g = &ledger.gpu[row];
	if (IS("index")) return sprintf(cell, "%d", row), cell;
	if (IS("uuid") || IS("gpu_uuid")) return g->uuid;
	if (IS("name") || IS("gpu_name")) return "NVIDIA Rig GPU";
	if (IS("pci.bus_id") || IS("gpu_bus_id")) return sprintf(cell, "00000000:%02X:00.0", row + 1), cell;
	if (IS("driver_version")) return "570.124.06";
	if (IS("compute_cap")) return "8.0";
	if (IS("compute_mode")) return "Default";
	if (IS("mig.mode.current")) return "[N/A]";
	if (IS("memory.total")) return memory(cell, g->total);
	if (IS("memory.reserved")) return memory(cell, 0);
	if (IS("memory.used")) return memory(cell, g->used + MIB - 1);
	if (IS("memory.free")) return memory(cell, g->total - g->used);
	return NULL;
}

static const char *app_value(const char *field, int row, char *cell) {
	const struct holder *h = &ledger.holder[row];
	if (IS("pid")) return sprintf(cell, "%d", h->pid), cell;
	if (IS("process_name") || IS("name")) return h->pid == FOREIGN_PID ? "[Not Found]" : "triton_python_backend_stub";
	if (IS("used_memory") || IS("used_gpu_memory"))
		return strcmp(mode, "no-process-memory") == 0 ? "[N/A]" : memory(cell, h->bytes + MIB - 1);
	return strncmp(field, "gpu_", 4) == 0 ? gpu_value(field, h->gpu, cell) : NULL;
}

static int query(char *list, value_fn *value, int rows) {
	char *fields[64], cell[64];
	int n = 0;
	for (char *field = strtok(list, ", "); field && n < 64; field = strtok(NULL, ", ")) {
		if (!value(field, 0, cell)) {
			printf("Field \"%s\" is not a valid field to query.\n\n", field);
			return 2;
		}
		fields[n++] = field;
	}
	for (int i = 0; header && i < n; i++) {
		const char *field = fields[i];
		printf("%s%s%s", IS("used_memory") ? "used_gpu_memory" : field, strstr(field, "memory") ? " [MiB]" : "",
		       i + 1 < n ? ", " : "\n");
	}
	for (int row = 0; row < rows; row++)
		for (int i = 0; i < n; i++) printf("%s%s", value(fields[i], row, cell), i + 1 < n ? ", " : "\n");
	return 0;
}

static void read_mode(const char *dir) {
	FILE *f = open_in(dir, "smi", "re");
	if (!f || fscanf(f, "%31s", mode) != 1) mode[0] = 0;
	if (f) fclose(f);
}

int main(int argc, char **argv) {
	char dir[PATH_MAX];
	snprintf(dir, sizeof dir, "%s/..", dirname(strdup((char *)getauxval(AT_EXECFN))));
	for (read_mode(dir); strcmp(mode, "hang") == 0; read_mode(dir)) usleep(50000);
	if (strcmp(mode, "fail") == 0) {
		puts("Failed to initialize NVML: Unknown Error");
		return 255;
	}

	read_ledger(dir, &ledger);
	for (int i = 0; i < ledger.gpus; i++)
		if (ledger.gpu[i].other && ledger.holders < MAX_HOLDERS)
			ledger.holder[ledger.holders++] = (struct holder){FOREIGN_PID, i, ledger.gpu[i].other};
	if (strcmp(mode, "no-processes") == 0) ledger.holders = 0;

	for (int i = 1; i < argc; i++) {
		if (strstr(argv[i], "noheader")) header = 0;
		if (strstr(argv[i], "nounits")) units = 0;
	}
	for (int i = 1; i < argc; i++) {
		char *field = strsep(&argv[i], "="), *list = argv[i];
		if (IS("--query-gpu") && list) return query(list, gpu_value, ledger.gpus);
		if (IS("--query-compute-apps") && list) return query(list, app_value, ledger.holders);
		if (IS("-L") || IS("--list-gpus")) {
			for (int g = 0; g < ledger.gpus; g++) printf("GPU %d: NVIDIA Rig GPU (UUID: %s)\n", g, ledger.gpu[g].uuid);
			return 0;
		}
	}
	puts("Invalid combination of input arguments. The rig knows -L, --query-gpu and --query-compute-apps.");
	return 2;
}
