if(NOT NMT_PYTHON)
  return()
endif()

foreach(name hosting planning training translator)
  add_test(NAME Python.${name}
           COMMAND Python3::Interpreter -B -m unittest tests/nmt/python/test_${name}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Python.${name} PROPERTIES TIMEOUT 300
                       ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
