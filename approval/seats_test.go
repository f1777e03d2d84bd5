package approval

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

// mostSeated tries every way to seat the voters.
func mostSeated(places []string, voters [][]string) int {
	if len(voters) == 0 {
		return 0
	}
	best := mostSeated(places, voters[1:])
	for i, role := range places {
		if slices.Contains(voters[0], role) {
			best = max(best, 1+mostSeated(slices.Concat(places[:i], places[i+1:]), voters[1:]))
		}
	}
	return best
}

func TestSeatingIsTheBestPossible(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var seats []Seat
		var places []string
		voters := make([][]string, random.IntN(6))
		for _, role := range []string{"a", "b", "c"} {
			seats = append(seats, Seat{Role: role, Count: 1 + random.IntN(2)})
			places = append(places, slices.Repeat([]string{role}, seats[len(seats)-1].Count)...)
			for i := range voters {
				if random.IntN(2) == 0 {
					voters[i] = append(voters[i], role)
				}
			}
		}
		if got, want := Unfilled(seats, voters), len(places)-mostSeated(places, voters); got != want || (got == 0) != (Wanted(seats, voters) == nil) {
			t.Fatalf("%v for %v: %d unfilled, want %d", voters, seats, got, want)
		}
	}
}

func TestTheDocsListTheSameMoves(t *testing.T) {
	doc, err := os.ReadFile("../docs/guarantees.md")
	if err != nil {
		t.Fatal(err)
	}
	for from, next := range moves {
		if row := fmt.Sprintf("| `%s` | `%s` |", from, strings.ReplaceAll(strings.Trim(fmt.Sprint(next), "[]"), " ", "`, `")); !strings.Contains(string(doc), row) {
			t.Errorf("docs/guarantees.md lacks the row %s", row)
		}
	}
}

func TestShutOut(t *testing.T) {
	pair := []Seat{{Role: "sre", Count: 2, Who: []string{"U0ANA", "U0BEN"}}}
	for name, c := range map[string]struct {
		terms Terms
		want  bool
	}{
		"both are needed":          {Terms{Seats: pair}, true},
		"the requester may":        {Terms{Seats: pair, RequesterMayApprove: true}, false},
		"a backup can stand in":    {Terms{Seats: pair, Backup: Seat{Role: "cy", Who: []string{"U0CY"}}}, false},
		"the backup is who asked":  {Terms{Seats: pair, Backup: Seat{Role: "ana", Who: []string{"U0ANA"}}}, true},
		"a user group may be more": {Terms{Seats: []Seat{{Role: "sre", Count: 2, Who: []string{"S0SRE"}, HasGroup: true}}}, false},
	} {
		if c.terms.Unfillable(&Person{SlackID: "U0ANA"}) != c.want || c.terms.Unfillable(&Person{SlackID: "U0SAM"}) {
			t.Error(name)
		}
	}
}
