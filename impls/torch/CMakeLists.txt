# It is Python, and takes whatever PyTorch its interpreter has.
file(MAKE_DIRECTORY ${backends_folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kernels.py ${backends_folder}/torch.py SYMBOLIC)
