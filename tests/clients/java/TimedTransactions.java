import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Commits transactions of one record, one after another, and prints each one's nanoseconds: ADDRESS TOPIC COUNT. */
public final class TimedTransactions {
    private TimedTransactions() {}

    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "transactional.id", args[1], "linger.ms", 0);
        StringBuilder times = new StringBuilder();
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            for (int left = Integer.parseInt(args[2]); left > 0; left--) {
                long started = System.nanoTime();
                producer.beginTransaction();
                // Without the wait, the client now and then sends its commit ahead of the record, which is refused.
                producer.send(new ProducerRecord<>(args[1], 0, null, new byte[100])).get();
                producer.commitTransaction();
                times.append(System.nanoTime() - started).append('\n');
            }
        }
        System.out.print(times);
    }
}
