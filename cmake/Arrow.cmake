# Sets TROUPE_ARROW_LIBRARIES if there is an Apache Arrow to build the Parquet plug-in against.
# Debian 12 has no package of it. Arrow's own wheel, pyarrow, holds its C++ libraries and headers,
# which need no Python.
option(TROUPE_PARQUET "Build the Parquet plug-in, and fetch Apache Arrow for it with pip" ON)
set(TROUPE_PYARROW "" CACHE PATH "The folder of a pyarrow package, to use instead of fetching one")
set(TROUPE_ARROW_VERSION 27.0.0)

# Into a folder that all of the user's builds share.
function(troupe_fetch_pyarrow variable)
  set(cache $ENV{XDG_CACHE_HOME})
  if(NOT cache)
    set(cache $ENV{HOME}/.cache)
  endif()
  find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
  set(target ${cache}/troupe/pyarrow-${TROUPE_ARROW_VERSION}-${Python3_SOABI})
  file(LOCK ${target}.lock GUARD FUNCTION RESULT_VARIABLE no_lock)
  if(NOT EXISTS ${target}/complete)
    message(STATUS "Fetching Apache Arrow ${TROUPE_ARROW_VERSION}")
    execute_process(
      COMMAND ${Python3_EXECUTABLE} -m pip install --quiet --no-compile --no-deps --upgrade
              --retries 1 --only-binary :all: --target ${target} pyarrow==${TROUPE_ARROW_VERSION}
      RESULT_VARIABLE status ERROR_VARIABLE messages)
    if(NOT status EQUAL 0)
      message(WARNING "Troupe is built without Parquet, since pip, of Python 3.11 or later, could "
                      "not fetch pyarrow. See docs/install.md.\n${messages}")
      return()
    endif()
    file(TOUCH ${target}/complete)
  endif()
  set(${variable} ${target}/pyarrow PARENT_SCOPE)
endfunction()

if(SKBUILD)  # pip has installed it for this build.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
    OUTPUT_VARIABLE TROUPE_PYARROW COMMAND_ERROR_IS_FATAL ANY)
elseif(TROUPE_PARQUET AND NOT TROUPE_PYARROW)
  troupe_fetch_pyarrow(TROUPE_PYARROW)
endif()
if(NOT TROUPE_PARQUET OR NOT TROUPE_PYARROW)
  return()
endif()

# The build has copies, laid out as an installation has them, so it works after the cache is emptied.
file(RELATIVE_PATH TROUPE_BIN_TO_ARROW ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/troupe)
cmake_path(SET arrow_copies NORMALIZE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${TROUPE_BIN_TO_ARROW})
foreach(library parquet arrow)
  file(GLOB found ${TROUPE_PYARROW}/lib${library}.so.*)
  if(NOT found)
    message(FATAL_ERROR "TROUPE_PYARROW is ${TROUPE_PYARROW}, which has no lib${library}.so")
  endif()
  file(COPY ${found} DESTINATION ${arrow_copies})
  cmake_path(GET found FILENAME name)
  list(APPEND TROUPE_ARROW_LIBRARIES ${arrow_copies}/${name})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${found})
