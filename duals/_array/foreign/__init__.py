"""Where our numbers meet code and objects that know nothing of them."""
