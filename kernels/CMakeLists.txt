file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cc)
rlx_sources(shared_sources .)
add_library(rlx_kernels OBJECT ${shared_sources} ${cpu_sources})
rlx_export_layer(rlx_kernels kernels)
# Highway's headers alone: its library would become a dependency of librlx.
target_include_directories(rlx_kernels SYSTEM PRIVATE ${RLX_HIGHWAY_INCLUDE})
