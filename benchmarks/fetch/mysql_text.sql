SELECT p_partkey, p_name, p_type, p_comment FROM part
