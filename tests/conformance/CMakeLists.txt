plait_add_test(test_conformance
    SOURCES main.c suite.c collectives.c communicators.c groups.c huge.c reductions.c requests.c
            streams.c transfers.c
    USES plait_test_support
    TIMEOUT 600)

add_test(NAME test_conformance_islands COMMAND test_conformance --islands)
set_tests_properties(test_conformance_islands PROPERTIES TIMEOUT 600)

add_test(NAME test_conformance_huge_islands COMMAND test_conformance --huge --hosts 01)
set_tests_properties(test_conformance_huge_islands PROPERTIES LABELS slow TIMEOUT 300)

add_test(NAME test_conformance_huge COMMAND test_conformance --huge)
set_tests_properties(test_conformance_huge PROPERTIES LABELS heavy TIMEOUT 300)

add_test(NAME test_conformance_gpu COMMAND test_conformance --gpu --quick)
set_tests_properties(test_conformance_gpu PROPERTIES LABELS gpu TIMEOUT 600 SKIP_RETURN_CODE 77)
