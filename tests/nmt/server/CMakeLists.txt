nmt_add_tests(server_tests nmt_server nmt_cuda)
