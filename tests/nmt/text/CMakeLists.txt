find_package(LibArchive REQUIRED)
nmt_add_tests(text_tests nmt_text LibArchive::LibArchive nlohmann_json::nlohmann_json ${UTF8PROC})
