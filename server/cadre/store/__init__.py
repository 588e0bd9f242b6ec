"""The workspace's database: transactions, migrations, root locks and the change feed."""
