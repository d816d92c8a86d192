if(NOT NMT_PYTHON)
  return()
endif()

# scripts/setup.sh puts the clients of the server and of ONNX in .venv.
set(clients ${PROJECT_SOURCE_DIR}/.venv/lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.+)\\.py" "\\1" name ${file})
  add_test(NAME Python.${name}
           COMMAND Python3::Interpreter -B -m unittest tests/nmt/python/test_${name}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Python.${name} PROPERTIES TIMEOUT 300
                       ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${clients})
endforeach()
