// The transactional copier of harness/workload.py: BOOTSTRAP. It runs until its standard input closes.
//
// It copies the topic `events` to `copies` as a member of a group, and aborts every fourth transaction. It prints a line
// of JSON before it writes anything in a transaction, and one for each thing that it learns about the outcome.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const abortEvery = 4

var (
	report       = json.NewEncoder(os.Stdout)
	transactions = 0
)

func say(line map[string]any) {
	if err := report.Encode(line); err != nil {
		log.Fatal(err)
	}
}

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	// After any error the copier starts afresh, as an application that crashed would.
	for {
		log.Printf("the copier starts again after: %v", copyUntilError())
	}
}

func copyUntilError() error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.TransactionalID("copier"),
		kgo.ConsumerGroup("copier"),
		kgo.InstanceID("copier"),
		kgo.ConsumeTopics("events"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		// Short, so that a request to a silent node is sent again elsewhere, and its first copy arrives late.
		kgo.RequestTimeoutOverhead(2*time.Second),
		kgo.ProduceRequestTimeout(time.Second),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for {
		fetches := session.PollFetches(context.Background())
		if records := fetches.Records(); len(records) > 0 {
			if err := transact(session, records); err != nil {
				return err
			}
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

func transact(session *kgo.GroupTransactSession, records []*kgo.Record) error {
	ctx := context.Background()
	var read [][3]int64
	var copies []*kgo.Record
	for _, record := range records {
		var row struct{ Event int64 }
		if err := json.Unmarshal(record.Value, &row); err != nil {
			log.Fatal(err)
		}
		read = append(read, [3]int64{int64(record.Partition), record.Offset, row.Event})
		value := fmt.Appendf(nil, `{"event":%d,"transaction":%d}`, row.Event, transactions)
		copies = append(copies, &kgo.Record{Topic: "copies", Partition: record.Partition, Value: value})
	}
	transactions++
	say(map[string]any{"read": read})

	if err := session.Begin(); err != nil {
		return err
	}
	commit := session.ProduceSync(ctx, copies...).FirstErr() == nil && transactions%abortEvery != 0
	if commit {
		say(map[string]any{"outcome": "unknown"})
	}
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	if committed {
		say(map[string]any{"outcome": "committed"})
	} else if err == nil {
		say(map[string]any{"outcome": "aborted"})
	}
	return err
}
