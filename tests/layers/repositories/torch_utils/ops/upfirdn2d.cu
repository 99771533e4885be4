int upfirdn2d_for_tests;
