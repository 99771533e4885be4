int fused_for_tests;
