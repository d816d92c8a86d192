add_library(nmt_metrics bleu_tokenizers.cpp edits.cpp metrics.cpp)
target_link_libraries(nmt_metrics PRIVATE nmt_text ${UTF8PROC})
