package client

import "testing"

func TestWhichFileAddressesGetTheBotToken(t *testing.T) {
	const own = "https://slack.test:8443/api/"
	for _, c := range []struct {
		api, file string
		want      bool
	}{
		{"", "https://files.slack.com/a.txt", true},
		{"", "http://files.slack.com/a.txt", false},
		{"", "https://files.slack.com.other.test/a.txt", false},
		{"", "https://files.slack.com@other.test/a.txt", false},
		{"", "/a.txt", false},
		{"", "://", false},
		{own, "https://files.slack.com/a.txt", true},
		{own, "https://slack.test:8443/a.txt", true},
		{own, "http://slack.test:8443/a.txt", false},
		{own, "https://slack.test/a.txt", false},
		{"http://127.0.0.1:8080/api/", "http://127.0.0.1:8080/a.txt", true},
	} {
		if got := New(Credentials{APIURL: c.api}, nil).mayGetBotToken(c.file); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
