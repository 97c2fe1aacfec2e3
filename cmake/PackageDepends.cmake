# CPack runs this. Its own search for dependencies would read the CUDA plug-in too, and make every
# user install cuBLAS.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(scratch ${CPACK_PACKAGE_DIRECTORY}/_CPack_Packages/depends)
file(WRITE ${scratch}/debian/control "")
execute_process(
  COMMAND dpkg-shlibdeps -O ${CPACK_TROUPE_PROGRAM}
  WORKING_DIRECTORY ${scratch}
  RESULT_VARIABLE status OUTPUT_VARIABLE found ERROR_VARIABLE messages
  OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed: ${status}\n${messages}")
endif()
string(REPLACE "shlibs:Depends=" "" libraries "${found}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${libraries}, openmpi-bin")
