# Everything that needs the CUDA Toolkit is optional, and hangs on the target gpu_parts.
add_custom_target(gpu_parts)
find_package(CUDAToolkit 12 QUIET)

# nvcc takes no part in the builds for the sanitizers, the linter and a wheel, and may not accept this host compiler.
if(CUDAToolkit_FOUND AND NOT NORMCHECK_SANITIZE AND NOT NORMCHECK_LINT AND NOT SKBUILD)
  include(CheckLanguage)
  set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  # CMake knows these from 3.25.2 on, and Debian 12 has 3.25.1.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
if(gpus MATCHES "^GPU 0")
  add_dependencies(program gpu_parts)
endif()
