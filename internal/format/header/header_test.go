package header

import (
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	for _, test := range []struct {
		name, rows string // rows end with /
		index      int
		certain    bool
	}{
		{"nothing", "", 0, true},
		{"plain", "a,b/1,2", 0, true},
		{"header alone", "a,b,c", 0, true},
		{"empty rows first", "/,/a,b/1,2", 2, true},
		{"empty row after the header", "a,b//x,y", 0, true},
		{"title and a gap", "Sales//name,city/Al,Paris", 2, true},
		{"padded title over numbers", "Sales,,/name,city,n/Al,Paris,3", 1, true},
		{"title over text", "Sales/name,city/Al,Paris", 1, false},
		{"title over years", "GDP/land,2019,2020/Peru,1.5,2.5", 1, false},
		{"remarks", "# Exported: May 4, 2024/# Source: x/a,b/c,d", 2, true},
		{"remarks over one column", "# Source: x/name/Al", 1, true},
		{"a remark that may be the header", "# time: s,what/1,x/2,y", 1, false},
		{"labels", "Account:,12/Period:,May//day,what,sum/1,x,2", 3, true},
		{"pairs that may be rows", "Account,12/Period,May//day,what,sum,fee/1,x,2,3/2,y,3,4", 3, false},
		{"more notes than rows", "A/B/C/D/E//a,b,c,d/1,2,3,4", 6, true},
		{"group names", "Who,Scores,/name,x,y/Al,1,2/Bo,3,4", 1, false},
		{"empty corner", ",a,b/x,1,2/y,3,4", 0, true},
		{"empty corner under a title", "T,,/,,/,a,b/x,1,2/y,3,4", 2, true},
		{"unnamed columns", "a,b,,/1,2,3,4/5,6,7,8", 0, true},
		{"column named #", "#,name/1,Al", 0, true},
		{"count as a name", "# of polls,name/1,Al", 0, true},
		{"sparse rows", "a,b,c/x,,/,y,", 0, true},
		{"one long row", "a,b/x,y/p,q,r/z,w", 0, true},
		{"one column", "name/Al/Bo/Smith, John", 0, true},
		{"one column that may have separators", "name/Smith, John/Doe, Jane", 1, false},
		{"title over one column", "Sales report//name/Al", 2, false},
	} {
		var rows [][]string
		for row := range strings.SplitSeq(test.rows, "/") {
			rows = append(rows, strings.Split(row, ","))
		}
		if index, certain := Find(rows); index != test.index || certain != test.certain {
			t.Errorf("%s: actual row %d, certain %v; expected %d, %v", test.name, index, certain, test.index, test.certain)
		}
	}
}
