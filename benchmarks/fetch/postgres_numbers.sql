SELECT l_orderkey, l_partkey, l_quantity, l_extendedprice FROM lineitem
