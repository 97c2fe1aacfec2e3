add_library(troupe_parquet MODULE plugin.cc)
target_include_directories(troupe_parquet SYSTEM PRIVATE ${TROUPE_PYARROW}/include)
target_link_libraries(troupe_parquet PRIVATE troupe_options ${TROUPE_ARROW_LIBRARIES})
# It only calls Arrow, and compiles sooner this way.
target_compile_options(troupe_parquet PRIVATE -O1)

set_target_properties(troupe_parquet PROPERTIES
  UNITY_BUILD OFF CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/${TROUPE_BIN_TO_ARROW}")

install(TARGETS troupe_parquet LIBRARY DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES ${TROUPE_ARROW_LIBRARIES} DESTINATION ${CMAKE_INSTALL_LIBDIR}/troupe)
file(GLOB arrow_licences ${TROUPE_PYARROW}-*.dist-info/licenses/*)
install(FILES ${arrow_licences} DESTINATION ${CMAKE_INSTALL_DOCDIR}/arrow)
