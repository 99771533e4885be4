int bias_act_for_tests;
