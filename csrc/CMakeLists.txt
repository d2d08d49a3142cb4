# The C library alone, with no Python. Link to cmlp::cmlp.
cmake_minimum_required(VERSION 3.21)

file(STRINGS cmlp.h version_line REGEX "^#define CMLP_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(cmlp VERSION ${version} DESCRIPTION "Multi-layer perceptrons for the CPU" LANGUAGES C)

option(CMLP_NO_THREADS "Leave out threads" OFF)
option(CMLP_NO_FILES "Leave out cmlp_save and cmlp_load" OFF)
option(CMLP_NO_FLOAT64 "Leave out float64 networks" OFF)
option(CMLP_NO_MALLOC "Leave out malloc: networks need a host's allocator" OFF)
option(CMLP_NO_IMAGES "Leave out convolution and pooling" OFF)
option(CMLP_NO_REPLAY "Leave out replay" OFF)
option(CMLP_NO_KALMAN "Leave out the Kalman optimizer" OFF)
option(CMLP_NO_SPARSE "Leave out sparse rows and the skipping of zeros" OFF)
option(CMLP_NO_EXTENSIONS "Leave out extensions" OFF)
option(CMLP_NO_BATCHES "Leave out mini-batches and evaluation" OFF)
option(CMLP_SCALAR "Use no vector instructions" ${MSVC})
option(CMLP_ONE_ISA "Build only for the instruction set that the compiler's flags allow" OFF)
option(CMLP_INSTALL "Install cmlp" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/CMakeFiles/") # of a build folder inside this one
add_library(cmlp ${sources}) # shared if BUILD_SHARED_LIBS
add_library(cmlp::cmlp ALIAS cmlp)
set_target_properties(cmlp PROPERTIES
    C_STANDARD 11
    C_EXTENSIONS OFF
    C_VISIBILITY_PRESET hidden
    PUBLIC_HEADER cmlp.h
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# A parent project sees cmlp.h alone, so that private headers cannot hide any of its own.
configure_file(cmlp.h include/cmlp.h COPYONLY)
target_include_directories(cmlp INTERFACE
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

if(BUILD_SHARED_LIBS AND WIN32)
    target_compile_definitions(cmlp PRIVATE "CMLP_API=__declspec(dllexport)")
elseif(BUILD_SHARED_LIBS)
    target_compile_definitions(cmlp PRIVATE "CMLP_API=__attribute__((visibility(\"default\")))")
endif()

if(NOT MSVC)
    # The wheel's flags, so that both train alike. With no build type, optimise as it does.
    target_compile_options(cmlp PRIVATE
        -ffp-contract=off -fno-math-errno -fno-trapping-math $<$<CONFIG:>:-O3>)
    target_link_libraries(cmlp PRIVATE m)
    set(pc_dependencies -lm)
endif()

if(NOT CMLP_NO_THREADS)
    set(THREADS_PREFER_PTHREAD_FLAG ON)
    find_package(Threads REQUIRED)
    target_link_libraries(cmlp PRIVATE Threads::Threads)
    string(APPEND pc_dependencies " ${CMAKE_THREAD_LIBS_INIT}")
    # For <stdatomic.h>, from Visual Studio 2022 17.5.
    target_compile_options(cmlp PRIVATE $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
endif()

foreach(switch CMLP_NO_THREADS CMLP_NO_FILES CMLP_NO_FLOAT64 CMLP_NO_MALLOC CMLP_NO_IMAGES
        CMLP_NO_BATCHES CMLP_NO_REPLAY CMLP_NO_KALMAN CMLP_NO_SPARSE CMLP_NO_EXTENSIONS
        CMLP_SCALAR CMLP_ONE_ISA)
    if(${switch})
        target_compile_definitions(cmlp PUBLIC ${switch})
        string(APPEND pc_definitions " -D${switch}")
    endif()
endforeach()

if(CMLP_INSTALL)
    include(cmake/install.cmake)
endif()
