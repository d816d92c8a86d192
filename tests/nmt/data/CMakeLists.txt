nmt_add_tests(data_tests nmt_text)
