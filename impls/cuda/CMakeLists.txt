set(kernel_files casts.cu gated_norm.cu glu.cu log_softmax.cu loss.cu norm.cu norm_backward.cu softmax.cu)

if(NOT CUDAToolkit_FOUND)
  normcheck_missing_backend(cuda "the CUDA Toolkit was not installed when normcheck was built")
  normcheck_missing_backend(cuda-emulated "it needs the headers of the CUDA Toolkit")
  return()
endif()

if(CMAKE_CUDA_COMPILER)
  normcheck_gpu_backend(cuda kernels.cpp library.cpp ${kernel_files})
  target_link_libraries(cuda_backend PRIVATE CUDA::cudart_static)
  # A spill fails the build.
  target_compile_options(cuda_backend PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo;-Xptxas=--warn-on-spills,--warning-as-error>")
  set_target_properties(cuda_backend PROPERTIES UNITY_BUILD OFF CUDA_STANDARD 20 CUDA_ARCHITECTURES "80-real;90")
else()
  normcheck_missing_backend(cuda "nvcc could not be used when normcheck was built")
endif()

add_subdirectory(emulated)
