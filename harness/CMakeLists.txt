find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

# The harness knows back ends through the C header alone.
add_library(normcheck_harness STATIC
  audit/audit.cpp audit/tables.cpp audit/usual_checks.cpp
  bisect/bisect.cpp bisect/process.cpp bisect/sampler.cpp bisect/step.cpp bisect/symptom.cpp bisect/worktree.cpp
  cases/case.cpp cases/covering.cpp cases/declaration.cpp cases/families.cpp cases/fitter.cpp cases/generator.cpp
  cases/random.cpp cases/recognize.cpp cases/region.cpp cases/saved_inputs.cpp cases/saved_sweep.cpp
  cases/shape_table.cpp cases/suite.cpp cases/sweep.cpp
  device/devices.cpp
  diagnosis/domain.cpp diagnosis/failing_region.cpp diagnosis/failures.cpp diagnosis/habits.cpp
  diagnosis/interrogator.cpp diagnosis/probes.cpp diagnosis/shrink.cpp
  explanations/fit.cpp explanations/gradients.cpp explanations/implied.cpp explanations/inputs.cpp
  explanations/rounding.cpp explanations/scene.cpp explanations/softmax.cpp explanations/statistics.cpp
  explanations/story.cpp
  files/csv.cpp files/json.cpp files/text_file.cpp files/toml.cpp
  history/circumstances.cpp history/compare.cpp history/comparison_text.cpp history/known_file.cpp history/merge.cpp
  history/saved_rows.cpp history/saved_run.cpp history/statistics.cpp
  infer/infer.cpp infer/observe.cpp
  judge/certify.cpp judge/digest.cpp judge/element.cpp judge/judge.cpp judge/known.cpp judge/output_judge.cpp
  judge/sieve.cpp judge/stored.cpp
  report/csv_files.cpp report/explanation.cpp report/layout.cpp report/progress.cpp report/report.cpp
  report/rows.cpp report/run_json.cpp report/summary.cpp
  run/catalog.cpp run/fingerprint.cpp run/interrupt.cpp run/job.cpp run/journal.cpp run/machine.cpp run/plan.cpp
  run/scheduler.cpp run/shard.cpp run/worker_process.cpp
  session/dump.cpp session/judge_saved.cpp session/prepare.cpp session/saved_kernel.cpp session/session.cpp
  tensors/npy.cpp tensors/npz.cpp tensors/raw.cpp tensors/safetensors.cpp tensors/saved.cpp
  timing/bench.cpp timing/copy.cpp timing/stage.cpp timing/stopwatch.cpp
  worker/buffer.cpp worker/examine.cpp worker/kernel_call.cpp worker/library.cpp worker/messages.cpp
  worker/operand.cpp worker/strays.cpp worker/trial.cpp worker/worker.cpp)
normcheck_build_by_folder(normcheck_harness)
target_compile_definitions(normcheck_harness PUBLIC NORMCHECK_VERSION="${PROJECT_VERSION}")
target_link_libraries(normcheck_harness
  PUBLIC normcheck_reference normcheck_header
  nlohmann_json::nlohmann_json
  PRIVATE benchmark::benchmark tomlplusplus::tomlplusplus ${MINIZIP_LIBRARY} ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

add_executable(normcheck cli/commands.cpp cli/flags.cpp cli/history_commands.cpp cli/list.cpp cli/main.cpp)
normcheck_build_by_folder(normcheck)
target_link_libraries(normcheck PRIVATE normcheck_harness CLI11::CLI11)
target_compile_options(normcheck PRIVATE -O0)  # nothing here is hot, and CLI11 compiles twice as fast
set_target_properties(normcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(program normcheck)
add_subdirectory(publish)
if(NORMCHECK_PEERS)
  # conda's libraries need conda's libstdc++, and a process keeps the first one that it finds.
  set_target_properties(normcheck PROPERTIES BUILD_RPATH ${NORMCHECK_PEERS}/lib)
  file(CREATE_LINK ${NORMCHECK_PEERS}/bin/python ${PROJECT_BINARY_DIR}/peers-python SYMBOLIC)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/peers-python)
endif()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/suites ${PROJECT_BINARY_DIR}/suites SYMBOLIC)

# The same harness as a library, for tests in C and C++ and for Python.
add_library(normcheck_check SHARED api/check.cpp api/guest.cpp api/python.cpp)
normcheck_build_by_folder(normcheck_check)
target_include_directories(normcheck_check PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api/include>)
target_link_libraries(normcheck_check PUBLIC normcheck_header PRIVATE normcheck_harness)
target_compile_options(normcheck_check PRIVATE -O1)
set_target_properties(normcheck_check PROPERTIES OUTPUT_NAME normcheck LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(program normcheck_check)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python SYMBOLIC)

if(CUDAToolkit_FOUND)
  add_library(cuda_device MODULE device/cuda_device.cpp)
  target_include_directories(cuda_device PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(cuda_device PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  set_target_properties(cuda_device PROPERTIES PREFIX "" OUTPUT_NAME cuda
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/devices)
  add_dependencies(gpu_parts cuda_device)
endif()
if(CUDAToolkit_FOUND AND NORMCHECK_TESTS)
  add_library(mock_device MODULE device/cuda_device.cpp device/mock_runtime.cpp)
  target_include_directories(mock_device SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(mock_device PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(mock_device PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/specimens)
endif()

add_executable(low-precision-study EXCLUDE_FROM_ALL studies/low_precision.cpp)
target_link_libraries(low-precision-study PRIVATE normcheck_harness)
set_target_properties(low-precision-study PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

normcheck_test(harness_test
  SOURCES cases/case_test.cpp cases/covering_test.cpp cases/fitter_test.cpp cases/generator_test.cpp cases/region_test.cpp files/csv_test.cpp
          judge/certify_test.cpp judge/judge_test.cpp tensors/readers_test.cpp
          timing/estimate_test.cpp worker/kernels_test.cpp
  LINK normcheck_harness)
if(NORMCHECK_TESTS)
  add_dependencies(harness_test cpu_backend specimens_backend low-precision-study)
  set_target_properties(harness_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

  normcheck_pytest(cli)
  normcheck_pytest(python/tests)
endif()
