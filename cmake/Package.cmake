# `cpack --config build/release/CPackConfig.cmake` makes a .deb of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "Troupe" CACHE STRING "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
    "Distributed trainer for ragged sequences and large embedding tables")
set(CPACK_PACKAGE_DESCRIPTION "The troupe command, its configs, and the C++ library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
string(REPLACE " " ", " CPACK_DEBIAN_PACKAGE_SUGGESTS ${TROUPE_DEVELOPMENT_PACKAGES})

set(CPACK_TROUPE_PROGRAM ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/troupe)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageDepends.cmake)
include(CPack)
