if(NOT PLAIT_SANITIZE)
    plait_add_bed_test(test_bed COMMAND test_bed.py)
endif()
