seqparity_test(diagnosis SOURCES diagnosis_test.cc search_test.cc USES seqparity::diagnosis seqparity::reference)
