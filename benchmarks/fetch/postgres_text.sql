SELECT o_orderkey, o_orderpriority, o_clerk, o_comment FROM orders
