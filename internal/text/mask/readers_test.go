package mask

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestNestedSubstitutionsTakeLinearWork(t *testing.T) {
	const depth = 60
	for _, brackets := range [][2]string{{"$(a ", ")"}, {`"a $(a `, `)"`}, {"<(a ", ")"}} {
		text := "sudo " + strings.Repeat(brackets[0], depth) + "'mysql -p" + madeUp + "'" + strings.Repeat(brackets[1], depth)
		var shown string
		allocations := testing.AllocsPerRun(1, func() { shown = Mask{}.Text(text) })
		if allocations > 1000*depth || strings.Contains(shown, madeUp) {
			t.Fatalf("%v allocations for %s", allocations, shown)
		}
	}
}

// checkDoubts takes commands that each hold a secret, and whether its mask should be doubtful.
func checkDoubts(t *testing.T, commands map[string]bool) {
	t.Helper()
	for command, doubtful := range commands {
		if got := (Mask{}).Inspect(jsonval.Object{"command": command}); !got.Hides || (got.Doubtful != nil) != doubtful {
			t.Errorf("%s: %+v", command, got)
		}
	}
}

func TestACopyOfASecretIsAsSafeAsItsUses(t *testing.T) {
	checkDoubts(t, map[string]bool{
		`PASSWORD=reboot; TOKEN=$PASSWORD; $TOKEN`:                              true,
		`PASSWORD=reboot; TOKEN="${PASSWORD}"; API_KEY=$TOKEN; $API_KEY`:        true,
		`PASSWORD=reboot; setenv TOKEN $PASSWORD; $TOKEN`:                       true,
		`PASSWORD=reboot; TOKEN=$PASSWORD; PASSWORD=$TOKEN; $TOKEN`:             true,
		`PASSWORD=orders; psql -c "DELETE FROM jobs WHERE queue = '$PASSWORD'"`: true,
		`PASSWORD=reboot; TOKEN=$PASSWORD; PASSWORD=$TOKEN`:                     false,
		`PASSWORD=reboot; PGPASSWORD=$PASSWORD psql -h $HOST`:                   false,
		`PASSWORD=reboot; TOKEN=$PASSWORD; app --token=$TOKEN`:                  false,
	})
}

func TestAWordLikeANameIsDoubtfulHoweverItIsWritten(t *testing.T) {
	checkDoubts(t, map[string]bool{
		`echo reboot | sudo -S sh`:             true,
		`echo 'reboot' | sudo -S sh`:           true,
		`echo "reboot" | sudo -S sh`:           true,
		"echo\treboot | sudo -S sh":            true,
		`sudo -S sh <<<'reboot'`:               true,
		`echo '` + madeUp + `' | sudo -S true`: false,
		`mysql -p'Summer2024'`:                 false,
	})
}

// checkMasks takes texts in which § is a secret, and all the rest must stay.
func checkMasks(t *testing.T, texts ...string) {
	t.Helper()
	const secret = "hunter2Xk9"
	for _, text := range texts {
		if got := (Mask{}).Text(strings.ReplaceAll(text, "§", secret)); got != strings.ReplaceAll(text, "§", Masked(secret)) {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}

func TestAQuotedCellMayHoldSeparators(t *testing.T) {
	checkMasks(t,
		"name,password\n\"Doe, Jane\",§\n",
		"password,name\r\n\"§\",\"Doe, \"\"J\"\", Jane\"\r\n§,ben",
		"name,password\n\"Jane\nDoe\",§\nben,§\n",
		"name\tpassword\n\"Doe\tJane\"\t§\n",
		"name,password\n\"ana,§\n5\" disk,§\n",
		"name | password\n---|---\n\"ana | §\nben\"| §\n",
	)
}

func TestEveryColumnOfAnInsertIsCountedOnce(t *testing.T) {
	checkMasks(t,
		`INSERT INTO t (n, password) VALUES (1, '§')`,
		`INSERT INTO t (E, password, name) VALUES (N'a', N'§', E'ana')`,
		`INSERT INTO t ([first name], 'role', password) VALUES ('ana', 'admin', '§')`,
		`INSERT INTO t PARTITION (p0) (name, password) VALUES ('ana', '§')`,
	)
}

// This takes minutes if each key reads the rest of the line again.
func TestALineOfKeysIsReadOnce(t *testing.T) {
	for _, text := range []string{strings.Repeat("password:(", 100_000), `"` + strings.Repeat("password=|", 100_000)} {
		if got := (Mask{}).Text(text); got != text {
			t.Errorf("%.30q shows as %.30q", text, got)
		}
	}
}
