import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.TopicPartition;

/** A partitioner that picks the last partition, and interceptors that print what the broker told the client. */
public final class Plugins
        implements Partitioner, ProducerInterceptor<String, String>, ConsumerInterceptor<String, String> {
    @Override
    public int partition(String topic, Object key, byte[] keyBytes, Object value, byte[] valueBytes, Cluster cluster) {
        return cluster.partitionCountForTopic(topic) - 1;
    }

    @Override
    public ProducerRecord<String, String> onSend(ProducerRecord<String, String> record) {
        return new ProducerRecord<>(record.topic(), record.key(), record.value() + " intercepted");
    }

    @Override
    public void onAcknowledgement(RecordMetadata stored, Exception error) {
        System.out.println("acknowledged: " + stored.partition() + "@" + stored.offset());
    }

    @Override
    public ConsumerRecords<String, String> onConsume(ConsumerRecords<String, String> records) {
        records.forEach(record -> System.out.println("consumed: " + record.partition() + "@" + record.offset()));
        return records;
    }

    @Override
    public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {
        offsets.forEach((place, next) -> System.out.println("committed: " + place.partition() + "@" + next.offset()));
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
