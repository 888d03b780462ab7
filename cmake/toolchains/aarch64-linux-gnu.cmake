# Cross-compiles for 64-bit Arm Linux, with Debian's and Ubuntu's g++-aarch64-linux-gnu. NEON is a
# part of every such CPU, so it takes no flag.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
