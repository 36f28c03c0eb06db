cmake_minimum_required(VERSION 3.22)
project(feedline LANGUAGES C CXX)

option(FEEDLINE_DEVELOP "Put the extension in python/feedline, and build the native tests" OFF)
option(FEEDLINE_EXTENSION "Build the Python extension, which a cross-build has no Python for" ON)
set(FEEDLINE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(FEEDLINE_SANITIZE)
  add_compile_options(-fsanitize=${FEEDLINE_SANITIZE} -fno-sanitize-recover=all -g1)
  add_compile_definitions(FEEDLINE_SANITIZED)
  set(CMAKE_CXX_FLAGS_RELEASE -O1)
  add_link_options(-fsanitize=${FEEDLINE_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(third_party/libraries.cmake)

# Apart from the extension, which nanobind compiles for size.
file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS csrc/*.cpp)
list(FILTER native_sources EXCLUDE REGEX "/csrc/bindings/")
add_library(feedline_native STATIC ${native_sources})
target_include_directories(feedline_native PUBLIC csrc)
target_link_libraries(feedline_native PUBLIC feedline_libraries Threads::Threads ${CMAKE_DL_LIBS})
# No fused multiply-adds unless asked for, so that random draws are the same on every processor.
target_compile_options(feedline_native PUBLIC
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno -fno-trapping-math)

if(FEEDLINE_DEVELOP OR FEEDLINE_SANITIZE)
  add_subdirectory(tests/native)
endif()
if(NOT FEEDLINE_EXTENSION)
  return()
endif()

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
# STABLE_ABI takes effect in a wheel, unless its Python is free-threaded.
nanobind_add_module(_native STABLE_ABI FREE_THREADED NB_SUPPRESS_WARNINGS NB_DOMAIN feedline
  ${binding_sources})
target_link_libraries(_native PRIVATE feedline_native)
if(FEEDLINE_BUNDLE)
  # conda-forge's compiler puts its own folder there.
  add_custom_command(TARGET _native POST_BUILD COMMAND patchelf --remove-rpath $<TARGET_FILE:_native>)
else()
  # So that libraries outside the system's folders, such as your own FFmpeg, are found once installed.
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
# Every other symbol stays private, so other packages' copies of a library never clash with ours.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__native; local: *; };")
target_link_options(_native PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
include(third_party/nanobind-notices.cmake)

set(stub "${CMAKE_CURRENT_BINARY_DIR}/_native.pyi")
if(FEEDLINE_DEVELOP)
  set(package "${PROJECT_SOURCE_DIR}/python/feedline")
  set(stub "${package}/_native.pyi")
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
endif()
if(NOT FEEDLINE_SANITIZE)
  nanobind_add_stub(native_stub MODULE _native OUTPUT "${stub}"
    PYTHON_PATH $<TARGET_FILE_DIR:_native> DEPENDS _native)
  install(FILES "${stub}" DESTINATION feedline)
endif()
install(TARGETS _native LIBRARY DESTINATION feedline)
