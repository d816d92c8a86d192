# CPack runs this in a folder that the quick start or the tests built for this machine's GPUs.
message(FATAL_ERROR "This build has code only for this machine's GPUs. To package one for all, "
                    "first run: cmake -B FOLDER && cmake --build FOLDER")
