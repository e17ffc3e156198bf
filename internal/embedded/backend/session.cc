#include "session.h"

#include <malloc.h>

#include <filesystem>

#include "cuda.h"
#include "division.h"
#include "files.h"
#include "pool_policy.h"
#include "triton.h"
#include "values.h"

namespace berth {
namespace {

// Folding constants runs parts of the model.
ort::Owned<ort::Session> create_session(const Runtime& runtime, const std::string& path, ort::SessionOptions* options) {
	ort::Owned<ort::Session> session;
	division::guard([&] {
		session.reset();
		session = ort::CreateSession(runtime.environment.get(), path.c_str(), options);
	});
	return session;
}

// ONNX Runtime would map external data, and a user who then copied new weights over the old would kill the server. So
// it gets a copy of each file.
ort::Owned<ort::Session> open_original(const Runtime& runtime, const OnnxFile& file, ort::SessionOptions* options) {
	std::vector<std::string> contents;
	contents.reserve(file.external_data.size());
	for (const std::string& name : file.external_data) {
		const std::string path = file.folder + "/" + name;
		if (!std::filesystem::is_regular_file(path))
			throw Invalid("there is no " + path + ", which holds weights: add it");
		const std::string& content = contents.emplace_back(read_file(path));
		const char* key = name.c_str();
		const char* data = content.data();
		const size_t size = content.size();
		ort::AddExternalInitializersFromFilesInMemory(options, &key, &data, &size, 1);
	}
	return create_session(runtime, file.path(), options);
}

ort::Owned<ort::Session> open_on_gpu(const Runtime& runtime, const OnnxFile& file, const Options& options, int gpu) {
	const auto prepared = options.for_session();
	cuda::add_provider(prepared.get(), gpu, options.cuda, runtime.packages);
	// The weights move to the GPU, and a copy of them might not fit on the host.
	return create_session(runtime, file.path(), prepared.get());
}

ort::Owned<ort::Session> open_on_cpu(Runtime& runtime, const OnnxFile& file, const Options& options) {
	const PoolPolicy policy; // the model may have a pool of its own; on a GPU that has little to do
	if (const auto graph = runtime.graphs.find(file, options)) {
		const auto prepared = options.for_session();
		ort::SetSessionGraphOptimizationLevel(prepared.get(), ort::Level::none);
		try {
			return create_session(runtime, *graph, prepared.get());
		} catch (const Error& error) {
			triton::log(triton::Level::warning, "discarding " + *graph + ": " + error.what());
			GraphCache::discard(*graph);
		}
	}
	auto session = open_original(runtime, file, options.for_session().get());
	runtime.graphs.add(file, options);
	return session;
}

}

Session::Session(Runtime& runtime, const std::string& model_name, const std::string& path, const Options& options,
                 Device device) {
	const OnnxFile file = inspect(path);
	const std::string model = "model " + quote(model_name);
	for (const std::string& unused : options.unused(device)) {
		triton::warn(model + " runs without " + unused + ", which the embedded Triton lacks");
	}
	if (device) {
		try {
			session_ = open_on_gpu(runtime, file, options, *device);
		} catch (const Error& error) {
			if (!cuda::is_unusable(error)) throw;
			triton::warn(model + " has a GPU but computes on the CPU; run `berth runtime install`: " + error.what());
			device.reset();
		}
	}
	if (!device) session_ = open_on_cpu(runtime, file, options);
	run_options_ = options.for_runs(device);
	signature_ = read_signature(session_.get(), file);
	malloc_trim(0); // or what loading needed would count as the model's
}

Session::~Session() {
	session_.reset();
	malloc_trim(0); // Berth waits to see the memory come back
}

Tensors Session::run(const Tensors& inputs, const std::vector<std::string>& outputs) const {
	if (outputs.empty()) return {};
	std::vector<ort::Owned<ort::Value>> owned;
	std::vector<ort::Text> input_names;
	std::vector<const ort::Value*> input_values;
	for (const auto& [name, tensor] : inputs) {
		input_names.push_back(name.c_str());
		input_values.push_back(owned.emplace_back(to_value(tensor, signature_.inputs.at(name))).get());
	}
	std::vector<ort::Text> output_names;
	output_names.reserve(outputs.size());
	for (const std::string& name : outputs) output_names.push_back(name.c_str());

	std::vector<ort::Owned<ort::Value>> results;
	division::guard([&] {
		std::vector<ort::Value*> values(outputs.size());
		ort::Run(session_.get(), run_options_.get(), input_names.data(), input_values.data(), inputs.size(),
		         output_names.data(), outputs.size(), values.data());
		results = std::vector<ort::Owned<ort::Value>>(values.begin(), values.end());
	});

	Tensors tensors;
	for (size_t i = 0; i < outputs.size(); i++) {
		tensors[outputs[i]] = from_value(std::move(results[i]), signature_.outputs.at(outputs[i]));
	}
	return tensors;
}

}
