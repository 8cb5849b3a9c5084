SELECT c_custkey, c_nationkey, c_acctbal FROM customer
