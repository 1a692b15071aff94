package cache

// DescribeStats lets a test report figures of its own choice.
var DescribeStats = Stats.describe
