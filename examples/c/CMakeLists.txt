cmake_minimum_required(VERSION 3.21)
project(examples C CXX)

if(CMLP_SOURCES) # either build cmlp along with the program...
    add_subdirectory(${CMLP_SOURCES} cmlp)
else() # ...or use an installed one
    find_package(cmlp 0.2 REQUIRED)
endif()

foreach(source xor.c arena.c images.c events.c extension.c resume.cpp)
    cmake_path(GET source STEM program)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE cmlp::cmlp)
endforeach()
if(UNIX)
    target_link_libraries(extension PRIVATE m)
    add_executable(realtime realtime.c)
    target_link_libraries(realtime PRIVATE cmlp::cmlp pthread)
endif()
