SELECT c_custkey, c_name, c_address, c_comment FROM customer
