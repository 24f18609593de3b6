# Builds the CPU library. The CUDA sources ship as text, and NVRTC compiles them on first use.
cmake_minimum_required(VERSION 3.18)
project(cuzk_nb LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

set(package ${CMAKE_CURRENT_SOURCE_DIR}/cuzk_nb)
set(constants ${CMAKE_CURRENT_BINARY_DIR}/constants.hpp)
# With -S, an earlier editable install cannot lead the script to other sources.
add_custom_command(
  OUTPUT ${constants}
  COMMAND Python::Interpreter -I -S -B ${package}/kernels/constants.py ${constants}
  DEPENDS ${package}/kernels/constants.py ${package}/curves.py
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS ${package}/kernels/native/cpu/*.cpp)
add_library(cuzk_cpu MODULE ${sources} ${constants})
set_target_properties(cuzk_cpu PROPERTIES CXX_VISIBILITY_PRESET hidden SUFFIX .so)
target_compile_features(cuzk_cpu PRIVATE cxx_std_17)
# Vectorising limb loops only moves them between register files and stalls the carry chains.
target_compile_options(cuzk_cpu PRIVATE -Wall -Wextra -fno-tree-vectorize)
# A thread's whole stack is 128 KiB on musl.
target_compile_options(cuzk_cpu PRIVATE -Wframe-larger-than=40000)
target_include_directories(cuzk_cpu PRIVATE ${package}/kernels/native ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cuzk_cpu PRIVATE Threads::Threads)

option(CUZK_SANITIZE "Build with AddressSanitizer and UBSan, for `make fuzz`" OFF)
if(CUZK_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(cuzk_cpu PRIVATE ${sanitizers} -O1 -g1 -UNDEBUG)
  target_link_options(cuzk_cpu PRIVATE ${sanitizers})
endif()

install(TARGETS cuzk_cpu LIBRARY DESTINATION cuzk_nb/kernels)
