cmake_minimum_required(VERSION 3.28...3.31)

project(EviGround)

# A placeholder until the project has a public address; EviGround.json has it too.
set(repository "https://example.org/EviGround")
set(EXTENSION_HOMEPAGE "${repository}")
set(EXTENSION_CONTRIBUTORS "The EviGround project")
# CMake treats a semicolon as a list separator, so the description must not contain one.
set(EXTENSION_DESCRIPTION "Checks each sentence of a chest CT or PET/CT report against the scan and shows its 3D evidence. For research use. Not a medical device. The code is under Apache-2.0. The bundled chest weights are for non-commercial use (CC BY-NC-SA 4.0).")
set(EXTENSION_ICONURL "${repository}/raw/main/Resources/Icons/EviGround.png")
set(EXTENSION_SCREENSHOTURLS "${repository}/raw/main/docs/images/slicer.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Every file under `source` goes to `destination` among the scripted modules, in the build tree and when installed.
function(eviground_add_directory source destination)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_SOURCE_DIR}/${source}" "${source}/*")
  list(FILTER files EXCLUDE REGEX "__pycache__")
  foreach(file IN LISTS files)
    set(target "${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${destination}/${file}")
    configure_file("${source}/${file}" "${CMAKE_BINARY_DIR}/${target}" COPYONLY)
    cmake_path(GET file PARENT_PATH parent_directory)
    install(FILES "${source}/${file}"
      DESTINATION "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/${destination}/${parent_directory}"
      COMPONENT RuntimeLibraries)
  endforeach()
endfunction()

add_subdirectory(EviGround)
eviground_add_directory(EviGround/EviGroundSlicer EviGroundSlicer)
eviground_add_directory(EviGroundLib EviGroundLib)
eviground_add_directory(Resources EviGroundLib/Resources)
eviground_add_directory(docs EviGroundLib/docs)
install(FILES LICENSE.txt
  DESTINATION "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/EviGroundLib"
  COMPONENT RuntimeLibraries)

if(BUILD_TESTING)
  add_subdirectory(Testing/application)
endif()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
