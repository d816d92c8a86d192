find_package(LibArchive REQUIRED)
nmt_add_tests(io_tests nmt_text LibArchive::LibArchive ${UTF8PROC})
