nmt_add_tests(text_tests nmt_text)
