package filter_test

import (
	"fmt"
	"time"

	"github.com/millrace-io/millrace/filter"
)

func Example() {
	adults := filter.Col("age").Ge(18).And(filter.Col("country").In("NZ", "PT"))
	recent := filter.Col("day").Ge(time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC))
	fmt.Println(adults.And(recent))
	// Output: age >= 18 and country in ('NZ', 'PT') and day >= '2024-01-31T00:00:00Z'
}

func ExampleParse() {
	fmt.Println(filter.Parse(`(tissue == "lung") & is_primary_data == True`))
	_, err := filter.Parse("age > 21 amd label = 1")
	fmt.Println(err)
	// Output:
	// tissue = 'lung' and is_primary_data = true <nil>
	// filter: at character 10: unexpected "amd": age > 21 >>amd label = 1
}
