int resampling_for_tests;
