// Writes one record with franz-go over TLS and SASL, and prints it as read back:
// ADDRESS TOPIC AUTHORITY.pem MECHANISM USER PASSWORD.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	address, topic, mechanism, user, password := os.Args[1], os.Args[2], os.Args[4], os.Args[5], os.Args[6]
	authority, err := os.ReadFile(os.Args[3])
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	logins := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(address),
		kgo.DialTLSConfig(&tls.Config{RootCAs: roots}),
		kgo.SASL(logins[mechanism]),
		kgo.ConsumeTopics(topic),
	)
	check(err)
	defer client.Close()

	ctx := context.Background()
	check(client.Ping(ctx))
	check(client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(mechanism)}).FirstErr())
	fetches := client.PollRecords(ctx, 1)
	check(fetches.Err())
	fmt.Println(string(fetches.Records()[0].Value))
}
