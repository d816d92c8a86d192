find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

function(nmt_add_python_test name)
  add_test(NAME Scripts.${name}
           COMMAND Python3::Interpreter -B -m unittest tests/scripts/test_${name}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Scripts.${name} PROPERTIES TIMEOUT 600 ${ARGN})
endfunction()

nmt_add_python_test(configure)
nmt_add_python_test(check_costs ENVIRONMENT NMT_PRICE=$<TARGET_FILE:nmt_price>)
nmt_add_python_test(check_machine_code)
nmt_add_python_test(download_multi30k)
nmt_add_python_test(gpu_check)
nmt_add_python_test(peer_bench)
nmt_add_python_test(synthetic)
nmt_add_python_test(quickstart PROCESSORS 2 ENVIRONMENT NMT_TRAIN=$<TARGET_FILE:nmt_train>)
