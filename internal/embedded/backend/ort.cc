#include "ort.h"

#include <dlfcn.h>

#include "division.h"
#include "files.h"
#include "pool_policy.h"
#include "triton.h"

namespace berth::ort {
namespace {

struct ApiBase {
	const Entry* (*api)(uint32_t version);
	Text (*version)();
};

void forward_log(void* /*context*/, Severity severity, Text /*category*/, Text /*id*/, Text /*place*/, Text message) {
	const auto level = severity == Severity::warning ? triton::Level::warning : triton::Level::error;
	triton::log(level, std::string("ONNX Runtime: ") + message);
}

}

void check(Status* status) {
	if (status == nullptr) return;
	const int code = GetErrorCode(status);
	const std::string message = "onnx runtime error " + std::to_string(code) + ": " + GetErrorMessage(status);
	ReleaseStatus(status);
	if (code == invalid_argument) throw Invalid(message);
	throw Error(message);
}

std::string open_library(const std::string& packages) {
	const std::string advice =
	    ": the ONNX backend needs onnxruntime 1.20 or later; run `berth runtime install --fresh`";
	const auto found = find_files(packages, "onnxruntime/capi/libonnxruntime.so.*");
	if (found.empty()) throw Error("there is no libonnxruntime in " + packages + advice);
	void* library = dlopen(found.back().c_str(), RTLD_NOW);
	void* entry = library == nullptr ? nullptr : dlsym(library, "OrtGetApiBase");
	if (entry == nullptr) throw Error(dlerror() + advice);
	division::catch_traps(entry);
	const ApiBase* base = reinterpret_cast<const ApiBase* (*)()>(entry)();
	table = base->api(api_version);
	if (table == nullptr) throw Error(found.back() + " is too old" + advice);
	return std::string(base->version()) + " " + GetBuildInfoString();
}

Owned<Environment> make_environment(int intra_op_threads, int inter_op_threads) {
	const auto threads = CreateThreadingOptions();
	SetGlobalIntraOpNumThreads(threads.get(), intra_op_threads);
	SetGlobalInterOpNumThreads(threads.get(), inter_op_threads);
	SetGlobalSpinControl(threads.get(), 0); // idle threads would take the cores from Triton's own, and from Berth
	const PoolPolicy policy;
	auto environment =
	    CreateEnvWithCustomLoggerAndGlobalThreadPools(forward_log, nullptr, Severity::warning, "berth", threads.get());
	DisableTelemetryEvents(environment.get());
	return environment;
}

}
